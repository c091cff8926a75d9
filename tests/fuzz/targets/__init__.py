"""One module a fuzzer. Its `attempt` may return, or raise a coded error; anything else is a finding."""


class Skipped(BaseException):
    """The input asks for work that is allowed, but slow. No handler of errors may catch this."""
