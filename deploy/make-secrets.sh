#!/bin/sh
# Writes new random tokens and passwords to .env in this folder, unless it is there already.
set -eu
file=$(dirname "$0")/.env
if [ -e "$file" ]; then
    echo "$file is kept as it is." >&2
    exit
fi
umask 077
secrets=
for name in ONTAL_ADMIN_TOKEN ONTAL_PUSH_TOKEN ONTAL_READ_TOKEN REDIS_PASSWORD GRAFANA_PASSWORD; do
    secrets="$secrets $name=$(openssl rand -hex 24)"
done
echo $secrets | tr ' ' '\n' >"$file"
echo "Wrote $file." >&2
