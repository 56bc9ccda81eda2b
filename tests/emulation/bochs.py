"""Boots Linux on an emulated processor with AVX-512, which qemu lacks, and runs one program there, with no network."""

import os
import pty
import re
import shutil
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

_BOOT_LOADER = ("/usr/lib/ISOLINUX/isolinux.bin", "/usr/lib/syslinux/modules/bios/ldlinux.c32")
_KERNEL_OPTIONS = (
    "console=ttyS0,115200 quiet",
    "mitigations=off nokaslr cryptomgr.notests",  # for speed
    "clearcpuid=xsaves,xsavec",  # Linux turns AVX off if an emulator misreports their area's size
    "panic=-1 reboot=t",  # a triple fault ends Bochs, once the first process has ended
)
_FROM_LINUX = re.compile(r"\[ *\d+\.\d+\] |$")
_SETTINGS = """
megs: 1024
cpu: model=corei7_skylake_x, ips=200000000, reset_on_triple_fault=0
clock: sync=none
romimage: file=/usr/share/bochs/BIOS-bochs-latest, options=fastboot
vgaromimage: file=/usr/share/bochs/VGABIOS-lgpl-latest
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial
display_library: term
sound: driver=dummy
speaker: enabled=0
panic: action=fatal
log: log
"""


def run(kernel, folder, files, command, variables):
    """What `command` prints, as the machine's first process. `files` have the same paths there as here."""
    _make_image(kernel, folder, files, command, variables)
    (folder / "settings").write_text(_SETTINGS)
    (folder / "debugger").write_text("continue\nquit\n")
    (folder / "serial").write_text("")
    screen, terminal = pty.openpty()  # of Debian's displays, this one needs neither a window nor a socket
    threading.Thread(target=_discard, args=(screen,), daemon=True).start()
    subprocess.run(
        ["bochs-bin", "-q", "-f", "settings", "-rc", "debugger"],
        cwd=folder,
        env=os.environ | {"TERM": "vt100"},
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
    )
    os.close(terminal)
    lines = (folder / "serial").read_text(errors="replace").splitlines(keepends=True)
    return "".join(line for line in lines if not _FROM_LINUX.match(line))


def _discard(screen):
    with suppress(OSError), open(screen, "rb", buffering=0) as file:
        while file.read(4096):
            pass


def _make_image(kernel, folder, files, command, variables):
    disc = folder / "disc"
    disc.mkdir(parents=True, exist_ok=True)
    for part in _BOOT_LOADER:
        shutil.copy(part, disc)
    shutil.copy(kernel, disc / "linux")
    program, *arguments = map(str, command)
    environment = " ".join(f"{name}={value}" for name, value in variables.items())
    options = f"initrd=files {' '.join(_KERNEL_OPTIONS)} {environment} rdinit={program} -- {' '.join(arguments)}"
    (disc / "isolinux.cfg").write_text(f"default linux {options}\n")
    paths = {Path(os.path.abspath(file)) for file in files}
    names = sorted({str(name).lstrip("/") for path in paths for name in (path, *path.parents[:-1])})
    with (disc / "files").open("wb") as archive:
        archiving = ["cpio", "--create", "--quiet", "--dereference", "--format=newc"]
        subprocess.run(archiving, cwd="/", input="\n".join(names).encode(), stdout=archive, check=True)
    booting = ["-b", "isolinux.bin", "-no-emul-boot", "-boot-load-size", "4", "-boot-info-table"]
    subprocess.run(
        ["xorriso", "-as", "mkisofs", *booting, "-o", folder / "boot.iso", disc], check=True, capture_output=True
    )
