"""The statistics of the Explore page, each presented as a chart with a caption."""
