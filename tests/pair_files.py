"""Small verification sets of ORL's images."""

import csv

from helpers import write_identities

PAIR_HEADER = ("image_a", "image_b", "same", "fold", "group")


def list_pairs(identity_count=12, fold_count=3):
    """Return rows of `PAIR_HEADER` in folds that share no identity: 5 of each label for each identity."""
    rows, fold_size = [], identity_count // fold_count
    for identity in range(identity_count):
        fold = identity // fold_size
        other = fold * fold_size + (identity + 1) % fold_size
        group = "Evenfolk" if identity % 2 == 0 else "Oddfolk"
        for index in range(5):
            first = f"p{identity}/{index}.png"
            rows.append([first, f"p{identity}/{index + 1}.png", 1, fold + 1, group])
            rows.append([first, f"p{other}/{index}.png", 0, fold + 1, group])
    return rows


def write_pair_images(directory, identity_count=12):
    return write_identities(directory, [f"p{index}" for index in range(identity_count)], image_count=6)


def write_pair_csv(path, rows, column_count=5):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(row[:column_count] for row in [PAIR_HEADER, *rows])
    return path
