"""What the emulators run, unpacked from Debian's packages into build/emulation at first use. Nothing is installed."""

import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "build" / "emulation"
_ARM_LIBRARIES = ("libc6", "libgcc-s1", "libstdc++6", "zlib1g", "libexpat1", "libffi8")
_ARM_PYTHON = ("python{}-minimal", "libpython{}-minimal", "libpython{}-stdlib", "libpython{}-dev")


def linux():
    _need(
        "bochs-bin",
        "xorriso",
        "cpio",
        packages="bochs bochs-term bochsbios vgabios isolinux syslinux-common xorriso cpio",
    )
    if not (root := FOLDER / "linux").exists():
        _unpack(
            "amd64", lambda depends: re.findall(r"Depends: (linux-image-\S+)", depends), "linux-image-cloud-amd64", root
        )
    return next(root.glob("boot/vmlinuz-*"))


def arm_python():
    _need("qemu-aarch64", "aarch64-linux-gnu-g++", packages="qemu-user g++-aarch64-linux-gnu")
    if not (root := FOLDER / "arm").exists():

        def packages(depends):
            release = re.search(r"Depends: python(3\.\d+)", depends)[1]
            return [*_ARM_LIBRARIES, *(name.format(release) for name in _ARM_PYTHON)]

        _unpack("arm64", packages, "python3", root)
    python = next(root.glob("usr/include/python3.*")).name
    if not (site := root / "usr/local/lib" / python / "dist-packages").exists():
        platforms = (f"--platform=manylinux_2_{minor}_aarch64" for minor in (17, 27, 28))
        wanted = (f"{name}=={version(name)}" for name in ("numpy", "ml_dtypes"))
        options = ("--quiet", "--only-binary=:all:", f"--python-version={python[6:]}", f"--target={site}", *platforms)
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *wanted], check=True)
    return root


def _need(*programs, packages):
    if not all(map(shutil.which, programs)):
        sys.exit(f"This machine needs: apt install {packages}")


def _unpack(architecture, packages_for, parent, root):
    """`packages_for` takes what `apt-cache depends` says of `parent`. apt keeps its lists apart from the system's."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        Path(folder, "lists", "partial").mkdir(parents=True)
        Path(folder, "status").touch()
        settings = {"APT::Architecture": architecture, "APT::Architectures": architecture, "Dir::Cache": folder}
        settings |= {f"Dir::State::{name}": f"{folder}/{name}" for name in ("lists", "status")}
        options = [f"-o{name}={value}" for name, value in settings.items()]

        def run(*command):
            return subprocess.check_output(command, cwd=folder, text=True)

        run("apt-get", *options, "update")
        run("apt-get", *options, "download", *packages_for(run("apt-cache", *options, "depends", parent)))
        for package in Path(folder).glob("*.deb"):
            run("dpkg", "--extract", package, "root")
        Path(folder, "root").rename(root)
