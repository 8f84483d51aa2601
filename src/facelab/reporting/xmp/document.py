"""Reading and extending an XMP packet, with its other content, prefixes and comments preserved.

RDF has several spellings of one structure: its fields are attributes or child elements, of the property
itself or of a nested `rdf:Description`. The functions here accept all of them.
"""

from collections.abc import Iterator
from typing import NamedTuple
from xml.dom import XML_NAMESPACE, XMLNS_NAMESPACE, minidom
from xml.dom.minidom import Document, Element, Node
from xml.parsers.expat import ExpatError

from facelab.errors import FacelabError, require

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"


class Name(NamedTuple):
    """An XML name, whatever prefix a document gives its namespace."""

    namespace: str
    local_name: str


DESCRIPTION = Name(RDF, "Description")
_ARRAYS = (Name(RDF, "Bag"), Name(RDF, "Seq"))
_SYNTAX_NAMESPACES = (RDF, XML_NAMESPACE, XMLNS_NAMESPACE)


def parse_packet(content: bytes) -> Document:
    """Parse XMP in any encoding that XML allows. Raise a `FacelabError` with the cause if it is invalid."""
    try:
        document = minidom.parseString(content)
    except (ExpatError, LookupError, ValueError) as error:  # the last two for an unsupported encoding
        raise FacelabError(f"not valid XML ({error})") from error
    require(document.doctype is None, "not XMP, since it has a DOCTYPE")
    require(document.getElementsByTagNameNS(RDF, "RDF"), "not XMP, since it has no rdf:RDF element")
    return document


def serialize_packet(document: Document) -> bytes:
    """Return `document` as UTF-8."""
    text = "".join(f"{node.toxml()}\n" for node in document.childNodes)
    return text.replace("\r", "&#xD;").encode()  # a parser would read a literal one as a line feed


def get_rdf_root(document: Document) -> Element:
    return document.getElementsByTagNameNS(RDF, "RDF")[0]


def find_property(document: Document, name: Name) -> Element | None:
    """Return the element of the top-level property `name`, whichever `rdf:Description` has it."""
    descriptions = find_children(get_rdf_root(document), DESCRIPTION)
    return next((child for description in descriptions for child in find_children(description, name)), None)


def read_property(document: Document, name: Name) -> str:
    """Return the text of a simple top-level property, or "" if there is none."""
    descriptions = find_children(get_rdf_root(document), DESCRIPTION)
    return next(filter(None, (read_field(description, name) for description in descriptions)), "")


def remove_property(document: Document, name: Name) -> None:
    for description in find_children(get_rdf_root(document), DESCRIPTION):
        if description.hasAttributeNS(*name):
            description.removeAttributeNS(*name)
        for child in find_children(description, name):
            description.removeChild(child)


def merge_missing_properties(source: Document, target: Document) -> None:
    """Copy the top-level properties that `target` lacks from `source`, which loses its other ones."""
    target_descriptions = find_children(get_rdf_root(target), DESCRIPTION)
    for description in target_descriptions:
        for name in _list_property_names(description):
            remove_property(source, name)
    # XMP requires the same rdf:about in all of a packet's descriptions.
    subject = target_descriptions[0].getAttributeNS(RDF, "about") if target_descriptions else ""
    for description in filter(_list_property_names, find_children(get_rdf_root(source), DESCRIPTION)):
        copy = insert_copy(description, get_rdf_root(target))
        copy.setAttributeNS(RDF, f"{description.prefix or 'rdf'}:about", subject)
        if not description.prefix:
            copy.setAttributeNS(XMLNS_NAMESPACE, "xmlns:rdf", RDF)


def _list_property_names(description: Element) -> list[Name]:
    nodes = [*description.attributes.values(), *description.childNodes]
    return [
        Name(node.namespaceURI, node.localName)
        for node in nodes
        if node.namespaceURI and node.localName and node.namespaceURI not in _SYNTAX_NAMESPACES
    ]


def find_children(parent: Element, *names: Name) -> list[Element]:
    """Return the child elements that have one of `names`."""
    children = (node for node in parent.childNodes if isinstance(node, Element))
    return [child for child in children if (child.namespaceURI, child.localName) in names]


def get_field_parent(structure: Element) -> Element:
    """Return the element whose attributes and children are the fields of `structure`."""
    return next(iter(find_children(structure, DESCRIPTION)), structure)


def find_field(structure: Element | None, name: Name) -> Element | None:
    """Return the element of a field of `structure`, if both exist."""
    return next(iter(find_children(get_field_parent(structure), name)), None) if structure else None


def read_field(structure: Element | None, name: Name) -> str:
    """Return the text of a simple field of `structure`, or "" if there is none."""
    if structure is None:
        return ""
    if field := find_field(structure, name):
        return "".join(_iterate_text(field)).strip()
    return get_field_parent(structure).getAttributeNS(*name).strip()


def find_array(array_property: Element | None) -> Element | None:
    """Return the `rdf:Bag` or `rdf:Seq` of a property, if both exist."""
    return next(iter(find_children(array_property, *_ARRAYS)), None) if array_property else None


def list_items(array_property: Element | None) -> list[Element]:
    """Return the `rdf:li` elements of an array property."""
    array = find_array(array_property)
    return find_children(array, Name(RDF, "li")) if array else []


def insert_copy(element: Element, parent: Element, before: Element | None = None) -> Element:
    """Insert a deep copy of `element`, from any document, with the namespace declarations that it needs."""
    assert parent.ownerDocument
    copy = parent.ownerDocument.importNode(element, deep=True)
    parent_declarations = _get_declarations(parent)
    for attribute_name, namespace in _get_declarations(element).items():
        if parent_declarations.get(attribute_name) != namespace:
            copy.setAttributeNS(XMLNS_NAMESPACE, attribute_name, namespace)
    parent.insertBefore(copy, before)
    parent.insertBefore(parent.ownerDocument.createTextNode("\n"), before)
    return copy


def _get_declarations(node: Node | None) -> dict[str, str]:
    """Return the `xmlns` attributes that are in scope at `node`."""
    if not isinstance(node, Element):
        return {}
    declarations = {name: value for name, value in node.attributes.items() if name.split(":")[0] == "xmlns"}
    return _get_declarations(node.parentNode) | declarations


def _iterate_text(node: Node) -> Iterator[str]:
    for child in node.childNodes:
        yield from [child.data] if isinstance(child, minidom.Text) else _iterate_text(child)
