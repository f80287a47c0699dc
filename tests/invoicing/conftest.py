from contextlib import closing

import pytest

from console.sandbox.integrator import SandboxIntegrator


@pytest.fixture
def other():
    """A second integrator."""
    with closing(SandboxIntegrator()) as sandbox:
        yield sandbox
