"""Creates generations in stored format 1, on any backend."""

from unittest import mock

from plait.ingest import plan, runner


def ingest_as_format1(index, *sources, **options):
    """Call `index.ingest`, creating any new generation in format 1.

    Once the index has a document, an ordinary `ingest` keeps that format, and `rebuild=True` upgrades it.
    """
    with (
        mock.patch.object(plan, "FORMAT_VERSION", 1),
        mock.patch.object(runner, "_get_upgradable_generation", return_value=None),
    ):
        return index.ingest(*sources, **options)


def get_format_version(index):
    return index.backend.get_active_generation(bypass_cache=True).settings.format_version
