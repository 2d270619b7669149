import offlane_triton

offlane_triton.activate()
