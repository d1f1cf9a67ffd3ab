from tests.eval.conftest import claims, claims_dir, index

__all__ = ["claims", "claims_dir", "index"]
