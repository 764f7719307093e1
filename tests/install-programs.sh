#!/bin/sh
# Installs the programs that the tests drive, where they are missing. It leaves no service running.
set -eu
PATH="$PATH:/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin"

find_missing() {
    # The console's tests are twice as quick in Chromium's headless shell, which not every system packages.
    shell=chromium-headless-shell
    apt-cache show $shell >/dev/null 2>&1 || shell=""
    missing=""
    for program in mosquitto prometheus chromium $shell openssl; do
        command -v "$program" >/dev/null || missing="$missing $program"
    done
}

find_missing
[ -n "$missing" ] || exit 0

root=""
[ "$(id -u)" = 0 ] || root="sudo"
echo "Installing with the system's package manager:$missing"

if command -v apt-get >/dev/null; then
    # Debian starts a service on installation unless policy-rc.d forbids it.
    policy=/usr/sbin/policy-rc.d
    if [ ! -e "$policy" ]; then
        printf '#!/bin/sh\nexit 101\n' | $root tee "$policy" >/dev/null
        $root chmod +x "$policy"
        trap '$root rm -f "$policy"' EXIT
    fi
    $root apt-get update -qq
    find_missing
    for program in $missing; do
        echo "  $program"
        $root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$program" >/dev/null ||
            echo "Could not install $program; the tests that need it will say so."
        $root systemctl disable --now "$program" >/dev/null 2>&1 || true
    done
elif command -v dnf >/dev/null; then
    $root dnf install -y $missing
elif command -v pacman >/dev/null; then
    $root pacman -S --noconfirm $missing
elif command -v brew >/dev/null; then
    brew install $missing
else
    echo "No known package manager. Please install:$missing" >&2
    exit 1
fi
