"""Programs to and from JSON, in our format and cuDNN frontend's. `documents` imports pydantic, so import it late."""
