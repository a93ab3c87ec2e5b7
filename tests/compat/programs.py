"""Programs written for `import cudnn`. Each takes the module and a torch device, and gives its outputs."""

import torch


def data(device, *shape, seed=0, dtype=torch.float32):
    return (torch.randn(shape, generator=torch.Generator().manual_seed(seed)) * 20).to(device, dtype)


def life_cycle(cudnn, device):
    handle = cudnn.create_handle()
    graph = cudnn.pygraph(io_data_type=cudnn.data_type.FLOAT, compute_data_type=cudnn.data_type.FLOAT, handle=handle)
    a = graph.tensor(name="a", dim=[2, 8, 64], stride=[512, 64, 1])
    b = graph.tensor(name="b", dim=[2, 8, 64], stride=[512, 64, 1], uid=7)
    y = graph.mod(input0=graph.abs(a), input1=b, name="wrap")
    y.set_output(True).set_data_type(cudnn.data_type.FLOAT)
    graph.validate()
    graph.build_operation_graph()
    graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
    graph.check_support()
    graph.build_plans(cudnn.build_plan_policy.HEURISTICS_CHOICE)
    x, divisor = data(device, 2, 8, 64), data(device, 2, 8, 64, seed=1)
    out = torch.empty_strided(y.get_dim(), y.get_stride(), device=device)
    workspace = torch.empty(graph.get_workspace_size(), dtype=torch.uint8, device=device)
    assert graph.execute({a: x.data_ptr(), 7: divisor, "wrap::OUT_0": out}, workspace, handle=handle) is None
    result = out.cpu()
    cudnn.destroy_handle(handle)
    return result, torch.fmod(x.abs(), divisor)


def decorators_and_a_scalar(cudnn, device):
    handle = cudnn.create_handle()

    @cudnn.graph_cache(key_fn=lambda x, bias: tuple(x.shape))
    @cudnn.jit(heur_modes=[cudnn.heur_mode.A])
    def build(x, bias):
        with cudnn.graph(handle) as (graph, _):
            first, second, factor = graph.tensor_like(x), graph.tensor_like(bias), graph.tensor_like(scale)
            y = graph.scale(graph.bias(first, second), factor).set_output(True)
            return graph, [first, second, factor, y]

    x = data(device, 2, 16, 4, 4, dtype=torch.half).contiguous(memory_format=torch.channels_last)
    bias = data(device, 1, 16, 1, 1, seed=1, dtype=torch.half).as_strided((1, 16, 1, 1), (16, 1, 16, 16))
    scale, out = torch.full((1, 1, 1, 1), 0.3), torch.empty_like(x)
    graph, uids = build(x, bias)
    assert build(x, bias)[0] is graph
    workspace = torch.empty(graph.get_workspace_size(), dtype=torch.uint8, device=device)
    graph.execute(dict(zip(uids, (x, bias, scale, out), strict=True)), workspace, handle=handle)
    return out, ((x.float() + bias.float()) * scale.to(device)).half()


def with_block(cudnn, device):
    a, b = data(device, 1, 8, 64), data(device, 1, 8, 64, seed=1)
    types = {"io_data_type": cudnn.data_type.FLOAT, "compute_data_type": cudnn.data_type.FLOAT}
    with cudnn.Graph(handle="auto", inputs=["diff::a", "diff::b"], outputs=["y"], **types) as graph:
        graph.floor(graph.sub(a=a, b=b, name="diff")).set_output(True).set_name("y")
    return graph(b, a), (b - a).floor()


PROGRAMS = [life_cycle, decorators_and_a_scalar, with_block]
