"""The names that the runner and its kernels share."""

# The path of the run's pickled settings.
SETTINGS_VARIABLE = "IPDMA_RUN_SETTINGS"
# Metadata of an output that has passed the gate.
RELEASED = "ipdma_released"
# Metadata of an executed notebook: the files of the code that its kernel had imported.
IMPORTED = "ipdma_imported"
# A message from a kernel to the runner, which is no output of the notebook.
NOTICE = "application/vnd.ipdma.notice+json"


class StageError(RuntimeError):
    """A notebook failed for a reason that neither the settings nor the data explain."""
