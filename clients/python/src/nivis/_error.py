class Error(Exception):
    """Any failure. `code` is one of the server's error codes, such as "unavailable"."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


def closed() -> Error:
    return Error("closed", "this client is closed; call nivis.connect for a new one")
