"""Loads the source files of a configuration."""

from collections.abc import Callable
from dataclasses import replace

from core.common.progress import Progress
from core.ingestion.config import ImportConfig
from core.ingestion.dataset import Dataset
from core.ingestion.loader import build_dataset
from core.ingestion.readers.source import SourceTables, read_source
from core.pipeline.config import ForecastConfig
from core.pipeline.order_settings import OrderConfig
from core.replenishment.orders import count_required_periods


def load_dataset(
    config: ForecastConfig,
    progress: Progress,
    source: SourceTables | None = None,
    on_inferred_config: Callable[[ImportConfig], None] = lambda _: None,
) -> Dataset:
    """Pass ``source`` if the files have already been read with ``config.parse_options``.

    ``on_inferred_config`` receives the options inferred so far, so that they can be shown beside a later error.
    """
    if source is None:
        source = read_source(
            config.paths, config.parse_options, config.import_config, progress.create_subtask(0, 0.5)
        )
        progress = progress.create_subtask(0.5, 1)
    dataset = build_dataset(source, config.import_config, progress, on_inferred_config)
    horizon = count_required_periods(dataset, OrderConfig())
    if horizon > dataset.panel.horizon:
        # The side tables are joined again, so that their promotions and prices reach the added periods.
        import_config = replace(config.import_config, horizon=horizon)
        return build_dataset(source, import_config, progress.create_silent_subtask(), on_inferred_config)
    return dataset
