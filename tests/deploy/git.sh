#!/usr/bin/env bash
# Uses the last commit by its git URL, from outside the checkout: installs the program, and builds
# an application on the client. It reuses the RocksDB that `make package` compiled.
source "$(dirname "$0")/common.sh"

root=$PWD
scratch=$(mktemp -d)
build=${POSTROAD_PACKAGE_TARGET:-$root/target/package}

# Cargo takes the crates of a checkout and those of its git URL for the same, and would build nothing.
forget_own_crates() {
    cargo clean --quiet --release --workspace --manifest-path "$root/Cargo.toml" --target-dir "$build"
}

trap 'jobs -p | xargs -r kill; wait; forget_own_crates; rm -rf "$scratch"' EXIT
cd "$scratch"
export PATH=$scratch/bin:$PATH
[ "$(uname -m)" != x86_64 ] || export CXXFLAGS=${CXXFLAGS--msse4.2}

say "installing with cargo"
forget_own_crates
cargo install --quiet --locked --git "file://$root" --root "$scratch" --target-dir "$build" postroad
postroad demo >/dev/null
postroad plugin new my-router >/dev/null
"$root/scripts/with-wasm" postroad plugin build my-router 2>&1 | tail -n 1
postroad plugin test my-router/my-router.wasm | tail -n 1

say "building an application on the client"
cargo new --quiet application
cd application
cargo add --quiet --git "file://$root" postroad-client
cargo add --quiet tokio --features macros,rt-multi-thread
cat >src/main.rs <<'EOF'
#[tokio::main]
async fn main() -> postroad_client::Result<()> {
    let client = postroad_client::Client::local("../hq").await?;
    client.send("orders", "from outside").await?;
    Ok(())
}
EOF
cargo build --quiet --target-dir target
if grep -E 'name = "(librocksdb-sys|wasmtime)"' Cargo.lock; then
    say "the client must need neither RocksDB nor wasmtime"
    exit 1
fi
postroad serve --data ../hq --name hq --listen 127.0.0.1:0 --http 127.0.0.1:0 --log-level warn &
await postroad --data ../hq queue create orders
target/debug/application
[ "$(postroad --data ../hq receive orders --raw)" = "from outside" ]
say "all is well"
