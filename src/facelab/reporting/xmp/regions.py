"""Face regions in an XMP document, by the Metadata Working Group's schema (`mwg-rs`)."""

from collections.abc import Sequence
from contextlib import suppress
from html import escape
from typing import NamedTuple
from xml.dom.minidom import Document, Element

import numpy as np

from facelab.errors import FacelabError
from facelab.reporting.xmp.document import (
    DESCRIPTION,
    RDF,
    Name,
    find_array,
    find_children,
    find_field,
    find_property,
    get_field_parent,
    get_rdf_root,
    insert_copy,
    list_items,
    parse_packet,
    read_field,
    remove_property,
)
from facelab.vision.geometry import Box

_MWG = "http://www.metadataworkinggroup.com/schemas/regions/"
_AREA = "http://ns.adobe.com/xmp/sType/Area#"
_MICROSOFT = "http://ns.microsoft.com/photo/1.2/"
_REGIONS = Name(_MWG, "Regions")
_REGION_LIST = Name(_MWG, "RegionList")
_DIMENSIONS = Name(_MWG, "AppliedToDimensions")
_NAME = Name(_MWG, "Name")

_PACKET_TEMPLATE = """\
<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{rdf}">
  <rdf:Description rdf:about=""
    xmlns:mwg-rs="{mwg}"
    xmlns:stArea="{area}"
    xmlns:stDim="http://ns.adobe.com/xap/1.0/sType/Dimensions#">
   <mwg-rs:Regions rdf:parseType="Resource">
    <mwg-rs:AppliedToDimensions stDim:w="{width}" stDim:h="{height}" stDim:unit="pixel"/>
    <mwg-rs:RegionList>
     <rdf:Bag>{items}
     </rdf:Bag>
    </mwg-rs:RegionList>
   </mwg-rs:Regions>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>
"""
_ITEM_TEMPLATE = """
      <rdf:li rdf:parseType="Resource">
       <mwg-rs:Name>{name}</mwg-rs:Name>
       <mwg-rs:Type>Face</mwg-rs:Type>
       <mwg-rs:Area stArea:x="{x:.6f}" stArea:y="{y:.6f}" stArea:w="{width:.6f}" stArea:h="{height:.6f}"
         stArea:unit="normalized"/>
      </rdf:li>"""


class FaceRegion(NamedTuple):
    name: str
    box: Box  # in fractions of the stored image's width and height


def create_document(regions: Sequence[FaceRegion], stored_size: tuple[int, int]) -> Document:
    """Return XMP with only `regions`, for an image of (width, height) pixels."""
    items = "".join(
        _ITEM_TEMPLATE.format(
            name=escape(name), x=box.center[0], y=box.center[1], width=box.width, height=box.height
        )
        for name, box in regions
    )
    width, height = stored_size
    packet = _PACKET_TEMPLATE.format(rdf=RDF, mwg=_MWG, area=_AREA, width=width, height=height, items=items)
    return parse_packet(packet.encode())


def create_empty_document() -> Document:
    """Return a packet without properties."""
    document = create_document([], (0, 0))
    remove_property(document, _REGIONS)
    return document


def find_existing_names(document: Document, box: Box) -> list[str]:
    """Return the names of the face regions in `document` whose center is inside the normalized `box`."""
    named_centers = _list_mwg_faces(document) + _list_microsoft_faces(document)
    return [name for name, center in named_centers if name and box.contains_point(center)]


def has_regions(document: Document) -> bool:
    return find_property(document, _REGIONS) is not None


def merge_regions(source: Document, target: Document) -> None:
    """Copy the MWG regions of `source` into `target`, which keeps all of its own."""
    source_regions, target_regions = find_property(source, _REGIONS), find_property(target, _REGIONS)
    if source_regions is None:
        return
    if target_regions is None:
        if descriptions := find_children(get_rdf_root(target), DESCRIPTION):
            insert_copy(source_regions, descriptions[0])
        else:
            insert_copy(find_children(get_rdf_root(source), DESCRIPTION)[0], get_rdf_root(target))
        return
    field_parent = get_field_parent(target_regions)
    if field_parent is target_regions and target_regions.getAttributeNS(RDF, "parseType") != "Resource":
        raise FacelabError("its mwg-rs:Regions is not a structure")
    source_list, target_list = (
        find_field(source_regions, _REGION_LIST),
        find_field(target_regions, _REGION_LIST),
    )
    dimensions = find_field(source_regions, _DIMENSIONS)
    if dimensions and not find_field(target_regions, _DIMENSIONS):  # Immich reads no region without it
        insert_copy(dimensions, field_parent)
    if target_list:
        _insert_items(list_items(source_list), target_list)
    elif source_list:
        insert_copy(source_list, field_parent)


def _insert_items(items: list[Element], region_list: Element) -> None:
    """Insert `items` before the first region without a name, at which digiKam stops reading."""
    if (array := find_array(region_list)) is None:
        raise FacelabError("its mwg-rs:RegionList is not an array")
    first_unnamed_item = next((item for item in list_items(region_list) if not read_field(item, _NAME)), None)
    for item in items:
        insert_copy(item, array, before=first_unnamed_item)


def _list_mwg_faces(document: Document) -> list[tuple[str, np.ndarray]]:
    """Return the name and the normalized center (x, y) of each face region that has a valid area."""
    faces = []
    for item in list_items(find_field(find_property(document, _REGIONS), _REGION_LIST)):
        if read_field(item, Name(_MWG, "Type")) in ("Face", ""):
            area = find_field(item, Name(_MWG, "Area"))
            with suppress(ValueError):
                center = np.array([float(read_field(area, Name(_AREA, axis))) for axis in "xy"])
                faces.append((read_field(item, _NAME), center))
    return faces


def _list_microsoft_faces(document: Document) -> list[tuple[str, np.ndarray]]:
    """Return the same for Windows Photo Gallery's regions, which digiKam also reads."""
    region_info = find_property(document, Name(_MICROSOFT, "RegionInfo"))
    region_namespace = f"{_MICROSOFT}t/Region#"
    faces = []
    for item in list_items(find_field(region_info, Name(f"{_MICROSOFT}t/RegionInfo#", "Regions"))):
        with suppress(ValueError):
            x, y, width, height = map(float, read_field(item, Name(region_namespace, "Rectangle")).split(","))
            name = read_field(item, Name(region_namespace, "PersonDisplayName"))
            faces.append((name, Box(x, y, width, height).center))
    return faces
