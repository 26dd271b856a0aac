#!/bin/sh
# Ensure that Chromium is available: from PATH, from apt when running as root on Debian, or else from Playwright.
set -eu
cd "$(dirname "$0")/../.."
if command -v chromium || command -v chromium-browser || command -v google-chrome; then
    exit 0
elif [ "$(id -u)" = 0 ] && grep -qsx ID=debian /etc/os-release; then
    apt-get update -qq
    apt-get install -qq --yes chromium
else
    .venv/bin/playwright install chromium
fi
