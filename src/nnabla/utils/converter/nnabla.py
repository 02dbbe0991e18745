"""Reading, expanding and writing .nnp files."""

from nevel.convert.stages import NnpExpander, NnpExporter, NnpImporter
