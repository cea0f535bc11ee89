"""The working-set loop on rows that come in blocks, of which the driver only ever sees a few."""
