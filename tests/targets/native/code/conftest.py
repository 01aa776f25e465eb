import pytest

from unforge.core.files import InputFile
from unforge.targets.native.annotations.model import Annotations
from unforge.targets.native.image import LoadOptions
from unforge.targets.native.program import ProgramRef


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """Loads a Program in this process, for facts that no operation's result shows whole."""
    home = str(tmp_path_factory.mktemp("programs"))

    def load(path, annotations=None, arch=None, base=None):
        digest, options = InputFile.open(path).sha256, LoadOptions(arch, base)
        return ProgramRef(path, digest, options, home, annotations or Annotations()).load()

    return load
