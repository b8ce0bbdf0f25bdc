"""Listing INPUT and reading datasets in a bucket."""

from shardwright.transforms.inputs.listing import find_files, folder_stamps, folders_in, skip_nothing
from tests.support.stamps import fresh_stamps
from tests.transforms.inputs.test_listing import OWN_FILES, names_in, write_input_with_datasets


def test_datasets_inside_input_are_passed_over_and_stamps_are_those_of_a_fresh_listing(remote, proxy):
    write_input_with_datasets(remote)
    before = len(proxy.requests)
    assert names_in(remote) == OWN_FILES
    assert len(proxy.requests) - before == 4  # One listing, and three manifests.
    stamps = [folder_stamps(remote, folder) for folder in folders_in(remote, skip_nothing)]
    stamps += [source.stamp for source in find_files(remote, [".csv"]).sources]
    assert stamps == list(map(fresh_stamps, stamps))
