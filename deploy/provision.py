#!/usr/bin/env python3
"""Makes a site's certificates, passwords and settings in the folder `site`. It needs only openssl."""

import argparse
import hashlib
import ipaddress
import re
import secrets
import shutil
import subprocess
import sys
from base64 import b64encode
from pathlib import Path

HERE = Path(__file__).resolve().parent
SIMULATED = ("gateway-simulated", *(f"simulator-{kind}" for kind in ("cbc", "spectrum", "skin", "chemistry")))
_NEW_KEY = ("-newkey", "rsa:3072", "-nodes")


def openssl(site: Path, *arguments: str, given: str = "") -> None:
    done = subprocess.run(["openssl", *arguments], cwd=site, input=given, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"openssl failed: {done.stderr.strip()}")


def make_authority(site: Path) -> None:
    settings = (
        "[req]\ndistinguished_name=name\n[name]\n[authority]\nbasicConstraints=critical,CA:TRUE\n"
        "keyUsage=critical,keyCertSign,cRLSign\nsubjectKeyIdentifier=hash\n"
    )
    openssl(
        site, "req", "-x509", *_NEW_KEY, "-days", "7300", "-subj", "/CN=hemogate site authority",
        "-keyout", "ca.key", "-out", "ca.crt", "-config", "/dev/stdin", "-extensions", "authority", given=settings,
    )  # fmt: skip


def issue(site: Path, name: str, extensions: str) -> None:
    openssl(site, "req", *_NEW_KEY, "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.csr")
    openssl(
        site, "x509", "-req", "-in", f"{name}.csr", "-CA", "ca.crt", "-CAkey", "ca.key", "-days", "1825",
        "-set_serial", str(secrets.randbits(120)), "-out", f"{name}.crt", "-extfile", "/dev/stdin",
        given=f"authorityKeyIdentifier=keyid\n{extensions}\n",
    )  # fmt: skip
    (site / f"{name}.csr").unlink()


def new_password(site: Path, name: str) -> str:
    password = secrets.token_hex(16)
    (site / f"{name}.password").write_text(password + "\n")
    return password


def admit(site: Path, account: str, password: str | None) -> None:
    """Set an account's line in Mosquitto's password file, or remove it."""
    file = site / "broker.passwords"
    lines = [line for line in file.read_text().splitlines() if line.partition(":")[0] != account]
    if password is not None:
        salt = secrets.token_bytes(12)
        # Mosquitto's own number of rounds. The passwords are random, so more would add nothing.
        digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, 101)
        lines.append(f"{account}:$7$101${b64encode(salt).decode()}${b64encode(digest).decode()}")
    file.write_text("".join(f"{line}\n" for line in lines))


def alternative_name(host: str) -> str:
    try:
        return f"IP:{ipaddress.ip_address(host)}"
    except ValueError:
        if not re.fullmatch(r"[A-Za-z0-9.-]+", host):
            sys.exit(f"{host!r} is neither a host name nor an address")
        return f"DNS:{host}"


def init(site: Path, hosts: list[str]) -> str:
    names = ",".join(map(alternative_name, (*hosts, "mosquitto", "localhost", "127.0.0.1")))
    # The folder keeps others out. Its files are readable, since each container runs as another user.
    site.mkdir(exist_ok=True)
    site.chmod(0o700)
    if not (site / "ca.key").exists():
        make_authority(site)
    issue(site, "broker", f"extendedKeyUsage=serverAuth\nsubjectAltName={names}")
    (site / "broker.passwords").touch()
    for name, accounts in {"gateway": ("gateway",), "simulated": SIMULATED, "grafana": ()}.items():
        if not (site / f"{name}.password").exists():
            password = new_password(site, name)
            for account in accounts:
                admit(site, account, password)
    if not (site / "hemogate.toml").exists():
        shutil.copy(HERE / "hemogate.example.toml", site / "hemogate.toml")
    for name in (
        "hemogate.toml",
        "ca.crt",
        "broker.*",
        "gateway.password",
        "simulated.password",
        "grafana.password",
    ):
        for file in site.glob(name):
            file.chmod(0o644)
    return f"{site} is ready. Devices need {site / 'ca.crt'} and an account each."


def account(site: Path, name: str, certificate: bool, remove: bool) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII) or name.lower() in (
        "ca",
        "broker",
        "grafana",
        "simulated",
    ):
        sys.exit(f"{name!r} cannot name an account: it is reserved, or has more than letters, digits and _.-")
    if not (site / "broker.passwords").exists():
        sys.exit("run `provision.py init HOST` first")
    if certificate:
        issue(site, name, "extendedKeyUsage=clientAuth")
        return f"{name} connects to port 8884 with {site / name}.crt and .key."
    if remove:
        if (site / f"{name}.crt").exists():
            sys.exit(f"{name} has a certificate; give it `topic deny #` in the ACL")
        if not (site / f"{name}.password").exists():
            sys.exit(f"there is no account {name}")
        (site / f"{name}.password").unlink()
    admit(site, name, None if remove else new_password(site, name))
    outcome = "is removed" if remove else f"connects to port 8883 with the password in {site / name}.password"
    return f"{name} {outcome}, once the broker is restarted."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--site", type=Path, default=HERE / "site", metavar="DIR")
    commands = parser.add_subparsers(dest="command", required=True)
    first = commands.add_parser("init", help="make what is missing, and renew the broker's certificate")
    first.add_argument("hosts", nargs="+", metavar="HOST", help="the names by which devices reach the broker")
    second = commands.add_parser("account", help="add a device or a reader, or renew its password")
    second.add_argument("name")
    choice = second.add_mutually_exclusive_group()
    choice.add_argument("--certificate", action="store_true", help="a client certificate, not a password")
    choice.add_argument("--remove", action="store_true")
    options = parser.parse_args()
    try:
        if options.command == "init":
            print(init(options.site, options.hosts))
        else:
            print(account(options.site, options.name, options.certificate, options.remove))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}")


if __name__ == "__main__":
    main()
