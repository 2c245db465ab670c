"""Budgets of time for work without compiling. Once one is spent, the kernel is worth its cost."""

from dataclasses import dataclass


@dataclass
class Allowance:
    seconds: float

    def covers(self, seconds: float, *, spending: bool = True) -> bool:
        left = self.seconds - seconds
        if spending and left > 0:
            self.seconds = left
        return left > 0


#: For agents and equations. It is about half of what the quickest agent takes to compile.
WITHOUT_COMPILING = Allowance(1.5)
