"""Tables with `serve: true`, for other systems. Steps publish copies as files, and pages are cut from those alone."""
