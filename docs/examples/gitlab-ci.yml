# Add to .gitlab-ci.yml in the model's repository. Set MLFLOW_TRACKING_URI as a masked CI/CD variable.
robustness:
  image: python:3.11
  timeout: 1h
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_PIPELINE_SOURCE == "schedule"
  before_script:
    - pip install --index-url https://download.pytorch.org/whl/cpu torch
    - pip install "git+https://git.example.com/YOUR-COPY/riskcheck.git@COMMIT"
  script:
    - riskcheck run suite.yaml --out out
  artifacts:
    when: always
    expose_as: robustness
    # This holds no row value. Add out/report.html if everyone who can read the pipeline may see rows.
    paths: [out/summary.md]
    reports:
      junit: out/junit.xml
