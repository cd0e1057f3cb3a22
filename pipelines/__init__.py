"""Item pipelines. ujin's spiders enable them."""
