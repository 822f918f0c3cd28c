def get_attr_renderer() -> dict[str, object]:
    return {}
