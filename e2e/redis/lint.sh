#!/bin/sh
# Lints and type-checks the Python and JavaScript in testdata, and the Python in ../drain. It needs python3 with venv, and npm.
set -eu

python_packages="ruff==0.17.8 mypy==2.5.0 celery-types==0.26.0"
node_packages="typescript@7.1.2 @types/node@20.19.43 bullmq@6.9.0 ioredis@5.7.0"
tools="${XDG_CACHE_HOME:-$HOME/.cache}/backlog-scaler/redis-lint-$(echo "$python_packages $node_packages" | cksum | cut -d ' ' -f 1)"
cd "$(dirname "$0")/testdata"

if [ ! -e "$tools/.complete" ]; then
	python3 -m venv "$tools"
	# shellcheck disable=SC2086 # each list is split into its packages
	"$tools/bin/pip" install --quiet --disable-pip-version-check $python_packages
	# shellcheck disable=SC2086
	npm install --prefix "$tools" --silent --ignore-scripts --no-audit --no-fund $node_packages
	touch "$tools/.complete"
fi

for folder in . ../../drain/testdata; do
	"$tools/bin/ruff" check --no-cache --target-version py310 --extend-select ANN,B,I "$folder"
	"$tools/bin/ruff" format --no-cache --check "$folder"
	"$tools/bin/mypy" --strict --cache-dir "$tools/mypy" "$folder"
done

# tsc finds packages beside the file that it checks.
cp ./*.cjs "$tools"
cd "$tools"
node_modules/.bin/tsc --noEmit --allowJs --checkJs --strict --noUnusedLocals --skipLibCheck --module nodenext --types node ./*.cjs
