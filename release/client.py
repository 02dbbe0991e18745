"""Install a package that requires `nnabla`, and see that nevel's files stay.

check_installs.py runs this in an environment that has nevel.
"""

import subprocess
import sys
from importlib import metadata, resources
from pathlib import Path

PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "client"
version = "1"
dependencies = ["nnabla==1.39.0"]
"""

folder = Path("client-source")
folder.mkdir()
(folder / "pyproject.toml").write_text(PROJECT)
(folder / "client.py").write_text("import nnabla")
for source in resources.files("nevel") / "placeholder", folder.resolve():
    subprocess.run([sys.executable, "-m", "pip", "install", str(source)], check=True)

placeholder = metadata.distribution("nnabla")
assert placeholder.version == "1.39.0+nevel", placeholder.version
assert all(file.parts[0].endswith(".dist-info") for file in placeholder.files), placeholder.files
program = "import client; assert client.nnabla.Variable.__module__.startswith('nevel.')"
subprocess.run([sys.executable, "-I", "-c", program], check=True)
