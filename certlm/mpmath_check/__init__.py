"""One step recomputed in plain mpmath. Nothing here is a proof."""
