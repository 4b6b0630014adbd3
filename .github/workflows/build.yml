name: Build

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # A Linux build runs on systems as new as the one that made it, or newer.
        os: [ubuntu-22.04, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y libegl1 libgl1 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0 \
            libxkbcommon-x11-0 libwayland-client0 libwayland-cursor0
      - if: runner.os == 'macOS'
        run: brew install libomp
      - name: Build and self-test
        run: python packaging/build.py
      - name: Make the installer
        if: runner.os == 'Windows'
        shell: pwsh
        run: |
          choco install innosetup --no-progress -y
          $version = (dist/shelfcast/shelfcast.exe --version).Split()[-1]
          & "${env:ProgramFiles(x86)}/Inno Setup 6/ISCC.exe" "/DVersion=$version" packaging/windows/installer.iss
      - uses: actions/upload-artifact@v7
        with:
          name: shelfcast-${{ runner.os }}
          path: dist/shelfcast-*
          if-no-files-found: error
