"""Record the digests of each mode that has none, from the cpu backend. `scripts/generate` runs this.

It never changes a recorded digest, because users rely on those bits. To correct a mode, delete its lines from
pwgraph/_tools/audit/digests.txt first, and say so in the changelog.
"""

from pwgraph import PointwiseMode
from pwgraph._tools.audit import digests

if __name__ == "__main__" and {name.split()[0] for name in digests.recorded()} != set(map(str, PointwiseMode)):
    entries = digests.computed("cpu") | digests.recorded()
    digests.FILE.write_text("".join(f"{name} {digest}\n" for name, digest in entries.items()))
