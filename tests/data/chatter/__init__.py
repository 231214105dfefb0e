"""A sixth question: does it print more?"""

from torchmatrix.questions.base import Finding, Question


class Chatter(Question):
    name = title = "chatter"
    page = "docs/chatter.md"
    got_worse = "prints more", "print more"

    def options(self, case):
        return {"keep_printed": True}

    def digest(self, case, reply, stamps_s):
        return len(reply.get("printed", ()))

    def find(self, pair, gathered):
        before, after = counts = [pair.check(side).watched[self.name] for side in pair.sides]
        return Finding("same" if before == after else "changed", counts, is_worse=after > before)

    def summary(self, pair, facts):
        return "It prints {1} lines, against {0}.".format(*facts)

    def explain(self, lab, pair, gathered):
        text, _, _, line, *_ = lab.watch(pair.case, pair.column, self.options(pair.case)).reply["printed"][-1]
        return {"answer": f"Line {line} prints `{text}`."}


QUESTION = Chatter()
