#!/bin/sh
# Says in one line what is wrong if Go is missing, or too old and unable to upgrade itself.
cd "$(dirname "$0")/.." || exit
need=$(sed -n 's/^go //p' go.mod)
# Inside the module, Go 1.21 and later switch to the toolchain that go.mod asks for, if they may.
have=$(go env GOVERSION 2>/dev/null | sed -n 's/^[^0-9]*\([0-9][0-9.]*\).*/\1/p')
if [ -z "$have" ] || [ "$(printf '%s\n' "$need" "$have" | sort -t. -k1,1n -k2,2n -k3,3n | head -n 1)" != "$need" ]; then
	found=$(cd / && go version 2>/dev/null)
	echo "certwright needs Go $need or newer, and found ${found:-none}: install it from https://go.dev/dl/" >&2
	exit 1
fi
