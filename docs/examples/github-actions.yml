# Save as .github/workflows/robustness.yml in the model's repository.
name: robustness

on:
  pull_request:
  schedule:
    - cron: "30 2 * * *"

permissions:
  contents: read

jobs:
  audit:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install riskcheck
        run: |
          pip install --index-url https://download.pytorch.org/whl/cpu torch
          pip install "git+https://git.example.com/YOUR-COPY/riskcheck.git@COMMIT"
      - name: Audit
        run: riskcheck run suite.yaml --out out
        env:
          # Without this secret, the run goes to ./mlruns and is gone with the runner.
          MLFLOW_TRACKING_URI: ${{ secrets.MLFLOW_TRACKING_URI }}
      - name: Show the verdict
        if: ${{ !cancelled() && hashFiles('out/summary.md') != '' }}
        run: cat out/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: robustness
          # Neither holds a row value. Add out/report.html if everyone who can read the repository may see rows.
          path: |
            out/summary.md
            out/junit.xml
