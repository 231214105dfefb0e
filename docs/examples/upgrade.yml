# Checks a pull request that bumps the `torch==` line of requirements.txt. It expects a torchmatrix.toml with your targets,
# and the repository variable TORCHMATRIX with what `pip install` needs, such as `git+` and the address of your clone.
name: torch upgrade
on:
  pull_request:
    paths: [requirements.txt]
jobs:
  compare:
    runs-on: ubuntu-latest
    env:
      TORCHMATRIX_CACHE: /home/runner/torchmatrix
    steps:
      - uses: actions/checkout@v4
        with: { fetch-depth: 2 }
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - name: Read the two versions
        run: |
          echo "OLD=$(git show HEAD^1:requirements.txt | grep -oP '^torch==\K[0-9.]+')" >> "$GITHUB_ENV"
          echo "NEW=$(grep -oP '^torch==\K[0-9.]+' requirements.txt)" >> "$GITHUB_ENV"
      - uses: actions/cache@v4
        with:
          path: ${{ env.TORCHMATRIX_CACHE }}
          key: torchmatrix-${{ env.OLD }}-${{ env.NEW }}
          restore-keys: torchmatrix-
      - run: pip install "$SOURCE"
        env: { SOURCE: "${{ vars.TORCHMATRIX }}" }
      - run: torchmatrix run --torch "$OLD,$NEW" --backend cpu --threads 1 --cache-cap 5GB --fail-on slower --out run
      - uses: actions/upload-artifact@v4
        if: always()
        with: { name: torchmatrix, path: run/report.html }
