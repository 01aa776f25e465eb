import pytest

from unforge.core.files import InputFile
from unforge.targets.native.annotations.model import Annotations
from unforge.targets.native.image import LoadOptions
from unforge.targets.native.program import ProgramRef


@pytest.fixture
def angr_result(home):
    """Decompiles in this process, so that a test can undo a change to angr."""
    from unforge.targets.native.engines.angr import engine

    def run(path, name, annotations=None, options=None):
        digest, options = InputFile.open(path).sha256, options or LoadOptions()
        program = ProgramRef(path, digest, options, str(home), annotations or Annotations()).load()
        return engine.decompile(program, program.find_procedure(name)[0], 600)

    return run
