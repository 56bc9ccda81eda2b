"""What every part of the runtime shares: signatures, errors, element types, modes and the device protocol."""
