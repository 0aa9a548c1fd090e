"""Every benchmark at its defaults, one after another, each in a process of its own.

python -m benchmarks
"""

import subprocess
import sys
from pathlib import Path

failed = []
for script in sorted(Path(__file__).parent.glob("[!_]*.py")):
    if "def main(" in script.read_text():
        print(f"\n## {script.stem}", flush=True)
        failed += [script.stem] * bool(subprocess.run([sys.executable, "-m", f"benchmarks.{script.stem}"]).returncode)
sys.exit(f"did not complete: {', '.join(failed)}" if failed else 0)
