import sys

from models.benchmark import levels, memory, speed, startup

for part in speed, levels, memory, startup:
    if len(sys.argv) == 1 or part.__name__.rpartition(".")[2] in sys.argv:
        part.main()
        print()
