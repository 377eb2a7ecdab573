# On a tag such as v1.2.3, publishes the packages as a release, and the image under the name in the variable IMAGE.
# The secrets REGISTRY_USER and REGISTRY_PASSWORD are for that name's registry.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  IMAGE: ${{ vars.IMAGE }}
  TAG: ${{ github.ref_name }}
jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - run: python3 -m venv "$RUNNER_TEMP/zig" && "$RUNNER_TEMP/zig/bin/pip" install cargo-zigbuild
      - run: cargo test --locked
      - run: PATH=$RUNNER_TEMP/zig/bin:$PATH deploy/package
      - name: The tag is the version
        run: test "$(target/release/hookshelf --version)" = "hookshelf ${TAG#v}"
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.runner }}", path: dist }
      - name: Push this architecture's image
        env: { NAME: "${{ secrets.REGISTRY_USER }}", PASSWORD: "${{ secrets.REGISTRY_PASSWORD }}" }
        run: |
          docker login --username "$NAME" --password-stdin "${IMAGE%%/*}" <<<"$PASSWORD"
          docker build --file deploy/Dockerfile --tag "$IMAGE:${TAG#v}-$(uname -m)" --push .
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: { path: dist, merge-multiple: true }
      - env: { NAME: "${{ secrets.REGISTRY_USER }}", PASSWORD: "${{ secrets.REGISTRY_PASSWORD }}" }
        run: |
          docker login --username "$NAME" --password-stdin "${IMAGE%%/*}" <<<"$PASSWORD"
          docker buildx imagetools create --tag "$IMAGE:${TAG#v}" "$IMAGE:${TAG#v}"-{x86_64,aarch64}
      - env: { GH_TOKEN: "${{ github.token }}", GH_REPO: "${{ github.repository }}" }
        run: gh release create "$TAG" dist/* --notes "CHANGELOG.md lists the changes, and the steps to upgrade."
