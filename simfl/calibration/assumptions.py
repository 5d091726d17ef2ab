"""What a new profile assumes where its data sheet is silent."""

from simfl.devices.profiles import DataSheet, load_data_sheet

_MODELS = {"cpu": "raspberry-pi-4", "gpu": "jetson-tx2"}
_KEYS = {"runtime_bytes": "runtime_memory", "workspace_factor": "workspace_factor", "overhead_s": "overhead"}


def with_assumptions(sheet: DataSheet) -> DataSheet:
    """Step times show neither a job's overhead nor the memory that the system takes, and 0 would flatter the board."""
    model = load_data_sheet(_MODELS[sheet.processor])
    given = sheet.model_fields_set
    facts = {key: value for key in _KEYS if key not in given and (value := getattr(model, key))}
    sources = {_KEYS[key]: f"assumed to be that of {model.name}" for key in facts}
    filled = sheet.model_copy(update=facts | {"sources": sheet.sources | sources})
    if "runtime_bytes" in facts and sheet.memory_bytes:
        return filled.with_memory(sheet.memory_bytes)
    return filled
