"""Cases that share a process."""

from fakes.command import cells

CASES = """
    import os, torch
    from torchmatrix import case

    @case(params={"n": [1, 2]})
    def plain(bench, n):
        assert torch.get_num_threads() == 1 and "LEFT" not in os.environ
        return lambda: torch.spin(0.0005)

    @case
    def threads(bench):
        torch.set_num_threads(4)
        return lambda: torch.spin(0.0005)

    @case
    def variable(bench):
        os.environ["LEFT"] = "1"
        return lambda: torch.spin(0.0005)
"""


def test_a_case_that_changes_its_process_gets_its_own(command):
    results = command.run(command.write("mixed.py", CASES))
    assert {cell["status"] for cell in cells(results).values()} == {"ok"}
    shared = {round_["case"] for round_ in command.rounds() if round_["shared"]}
    assert shared == {"mixed.plain[n=1]", "mixed.plain[n=2]"}
