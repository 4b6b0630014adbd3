"""An assertion that ``python -O`` does not remove."""


def assert_condition(condition: object, expectation: str) -> None:
    if not condition:
        raise RuntimeError(f"Expected {expectation}.")
