from kernels_ref.hopper import products


def force(monkeypatch, choice):
    """Every product on Hopper takes this choice, and compiles no other."""
    monkeypatch.setattr(products, "choose", lambda product: choice)
    monkeypatch.setattr(products, "menu", lambda product: ())
