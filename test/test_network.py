import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch", reason="PyTorch is an optional extra")

from torch.nn import functional

from hetpr_ros import HetprError
from hetpr_ros.methods.logg3d.network.backbone import Bridge
from hetpr_ros.methods.logg3d.network.convolution import Kernel, convolve
from hetpr_ros.methods.logg3d.network.grids import Batch
from hetpr_ros.methods.logg3d.network.inputs import InputSettings, prepare
from hetpr_ros.methods.logg3d.network.model import Network, load_network, write_tensors
from hetpr_ros.methods.logg3d.network.outputs import OutputSettings, Whitening
from hetpr_ros.methods.logg3d.network.pooling import pool

SIDE = 12
CPU = torch.device("cpu")


def occupied(rng, share):
    """Return a cloud with a point in some voxels of a cube, the lowest corner among them."""
    cells = np.argwhere(rng.random((SIDE,) * 3) < share)
    return np.pad(rng.permutation(np.vstack([cells, [0, 0, 0]])), [(0, 0), (0, 1)]).astype(np.float32)


def cells_of(batch):
    """Return the cloud's number and the indices of each voxel, at strides 1 and 2."""
    numbers = np.concatenate([np.full(rows.stop - rows.start, i) for i, rows in enumerate(batch.clouds)])
    fine = np.column_stack([numbers, batch.points[:, :3].astype(int)])
    coarse = np.zeros((len(batch.grid.coarser), 4), int)
    coarse[batch.grid.parents] = fine // [1, 2, 2, 2]
    assert {*map(tuple, coarse)} == {*map(tuple, fine // [1, 2, 2, 2])}
    return fine, coarse


def dense(kind, features, kernel, inputs, outputs):
    side = SIDE // 2 if kind == "up" else SIDE
    grid = features.new_zeros(2, side, side, side, features.shape[1])
    grid = grid.index_put(tuple(torch.tensor(inputs.T)), features).permute(0, 4, 1, 2, 3)
    if kind == "around":  # x runs fastest
        out = functional.conv3d(grid, kernel.unflatten(0, (3, 3, 3)).permute(4, 3, 2, 1, 0), padding=1)
    elif kind == "down":  # z runs fastest
        out = functional.conv3d(grid, kernel.unflatten(0, (2, 2, 2)).permute(4, 3, 0, 1, 2), stride=2)
    else:
        cube = kernel.unflatten(0, (2, 2, 2)).permute(3, 4, 0, 1, 2)
        out = functional.conv_transpose3d(grid, cube, stride=2)
    return out.permute(0, 2, 3, 4, 1)[tuple(outputs.T)]


@pytest.fixture
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


# Single precision takes the CPU's kernels, and double precision the path that a GPU takes.
@pytest.mark.parametrize(
    ("dtype", "threads"), [("float32", 1), ("float32", 2), ("float64", 1)], indirect=["threads"]
)
@pytest.mark.parametrize("kind", ["around", "down", "up"])
def test_sparse_convolution_equals_dense_forward_and_backward(kind, dtype, threads, monkeypatch):
    monkeypatch.setattr("hetpr_ros.methods.logg3d.network.convolution.MOST_GATHERED", 50_000)
    rng = np.random.default_rng(0)
    for channels, share in [((4, 20), 0.5), ((8, 9), 0.02), ((25, 33), 0.9), ((61, 81), 0.2), ((3, 5), 0)]:
        batch = Batch([occupied(rng, share), occupied(rng, 0.3)], 1.0)
        fine, coarse = cells_of(batch)
        inputs, outputs = {"around": (fine, fine), "down": (fine, coarse), "up": (coarse, fine)}[kind]
        shapes = (len(inputs), channels[0]), (27 if kind == "around" else 8, *channels)
        given = [torch.tensor(rng.normal(size=shape).astype(dtype), requires_grad=True) for shape in shapes]
        ours, theirs = convolve(*given, getattr(batch.grid, kind)), dense(kind, *given, inputs, outputs)
        slope = torch.tensor(rng.normal(size=ours.shape).astype(dtype))
        results = [(out, *torch.autograd.grad(out, given, slope)) for out in (ours, theirs)]
        torch.testing.assert_close(*results, rtol=0, atol=5e-4 if dtype == "float32" else 1e-10)


@given(st.integers(0, 2**32), st.integers(1, 250), st.integers(8, 170), st.booleans())
def test_rounding_to_16_bits_is_close_and_never_overflows(seed, inputs, outputs, aligned):
    rng = np.random.default_rng(seed)
    grid = Batch([occupied(rng, 0.05)], 1.0).grid
    features, kernel = (
        torch.tensor(np.ones(shape) if aligned else rng.normal(size=shape), dtype=torch.float32)
        for shape in ((len(grid), inputs), (27, inputs, outputs))
    )
    features *= 10.0 ** torch.tensor(rng.integers(-3, 4, (len(grid), 1)))
    kernel *= 10.0 ** torch.tensor(rng.integers(-3, 4, outputs))
    features[0], kernel[:, :, 0] = 0, 0
    lengths, widths = features.norm(dim=1, keepdim=True), kernel.norm(dim=1).amax(dim=0).expand(27, 1, -1)
    error = Kernel(kernel, rounded=True).apply(features, grid.around) - convolve(
        features, kernel, grid.around
    )
    assert (error.abs() <= 1e-3 * convolve(lengths, widths, grid.around)).all()


@given(st.integers(0, 2**32), st.sampled_from([1, 2, 3]))
def test_points_and_voxels_exchange_features_as_defined(seed, halvings):
    rng, stride = np.random.default_rng(seed), 2**halvings
    batch = Batch([occupied(rng, 0.03)], 1.0)
    bridge, xyz = Bridge(batch, halvings, CPU), batch.points[:, :3].astype(float)
    grid = np.zeros((int(bridge.rows.max()) + 1, 3))
    grid[bridge.rows] = xyz // stride * stride
    shares = np.maximum(1 - np.abs(xyz[:, None] - grid) / stride, 0).prod(axis=2)
    on_voxels, on_points = rng.normal(size=(len(grid), 3)), rng.normal(size=(len(xyz), 3))
    interpolated = shares @ on_voxels / shares.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(bridge.to_points(torch.tensor(on_voxels)), interpolated, atol=1e-6)
    means = [on_points[(xyz // stride * stride == voxel).all(axis=1)].mean(axis=0) for voxel in grid]
    np.testing.assert_allclose(bridge.to_voxels(torch.tensor(on_points)), means, atol=1e-12)


@pytest.mark.parametrize(("pooling", "over_points"), [("max", torch.amax), ("mean", torch.mean)])
def test_pooling_follows_its_definition_forward_and_backward(pooling, over_points):
    features = torch.tensor(np.random.default_rng(1).normal(size=(60, 16)), requires_grad=True)
    clouds, plain = [slice(0, 20), slice(20, 60)], []
    for rows in clouds:
        u, s, v = torch.linalg.svd(over_points(features[rows, :, None] * features[rows, None], dim=0))
        plain.append(functional.normalize((u * s.sqrt() @ v).flatten(), dim=0))
    slope = torch.tensor(np.random.default_rng(2).normal(size=(2, 256)))
    outs = pool(features, clouds, pooling), torch.stack(plain)
    torch.testing.assert_close(*[(out, *torch.autograd.grad(out, features, slope)) for out in outs])
    assert (
        torch.autograd.grad(pool(features, [slice(0, 1)], pooling), features, slope[:1])[0].isfinite().all()
    )


@pytest.fixture(scope="module")
def network():
    """A network whose norms and biases are not the identity."""
    torch.manual_seed(0)
    network = Network(InputSettings(points=500))
    for name, tensor in network.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(*((0.5, 1.5) if name.endswith(("var", "weight")) else (-0.3, 0.3)))
    return network.eval()


@pytest.fixture(scope="module")
def clouds():
    return list(np.random.default_rng(3).normal(size=(2, 400, 4)).astype(np.float32))


def test_the_network_has_the_published_size(network, clouds):
    descriptors, features = network(Batch(clouds, 0.1))
    assert descriptors.shape == (2, 256)
    assert features.shape[1] == 16
    slopes = torch.autograd.grad(descriptors[0] @ descriptors[1], list(network.parameters()))
    assert sum(slope.numel() for slope in slopes if slope.any()) == 8_793_431


def test_a_descriptor_depends_on_neither_batch_nor_folding(network, clouds):
    together = network(Batch(clouds, 0.1))[0].detach()
    np.testing.assert_allclose([network.describe(cloud) for cloud in clouds], together, atol=5e-4)
    np.testing.assert_allclose(together.norm(dim=1), 1, atol=1e-6)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")
@pytest.mark.parametrize("pooling", ["max", "mean"])
def test_a_gpu_gives_the_same_descriptors_and_gradients(network, clouds, tmp_path, pooling, monkeypatch):
    monkeypatch.setattr(network, "outputs", OutputSettings(pooling))
    network.save(tmp_path / "weights")
    on_gpu = load_network((tmp_path / "weights").read_bytes(), "weights", "cuda")
    assert on_gpu.backbone.head.weight.is_cuda
    np.testing.assert_allclose(on_gpu.describe(clouds[0]), network.describe(clouds[0]), atol=1e-3)
    slopes = []
    for own in (on_gpu, network):
        first, second = own(Batch(clouds, 0.1))[0]
        parts = torch.autograd.grad((first - second).square().sum(), list(own.parameters()))
        slopes.append(torch.cat([part.flatten().cpu() for part in parts]))
    assert (slopes[0] - slopes[1]).norm() < 0.01 * slopes[1].norm()


def test_weights_of_release_0_2_give_the_published_descriptor(network, clouds, tmp_path):
    notes = {"voxel": 0.1, "points": 500, "remove_ground": True, "intensity_limit": 1000.0}
    write_tensors(tmp_path / "weights", network.backbone.state_dict(), "hetpr logg3d weights 1", notes)
    loaded = load_network((tmp_path / "weights").read_bytes(), "weights")
    assert loaded.inputs == InputSettings(points=500, reach=0, clearance=0, stretch=1)
    assert (loaded.outputs, loaded.whitening) == (OutputSettings("max", 1), None)
    np.testing.assert_array_equal(loaded.describe_place(clouds[0]), network.describe(clouds[0]))


def test_weights_keep_their_whitening_and_a_broken_one_is_refused(clouds, tmp_path):
    network, rng = Network(outputs=OutputSettings("mean", 3)).eval(), np.random.default_rng(0)
    plain = network.describe(clouds[0])
    centre, matrix = rng.random(256, np.float32), rng.normal(size=(256, 256)).astype(np.float32)
    network.whitening = Whitening(centre, matrix, np.array(0.5, np.float32))
    network.save(tmp_path / "weights")
    data = (tmp_path / "weights").read_bytes()
    loaded, wanted = load_network(data, "weights"), (plain - centre) @ matrix
    assert (loaded.outputs, loaded.whitening.scale) == (network.outputs, 0.5)
    np.testing.assert_allclose(loaded.describe(clouds[0]), wanted / np.linalg.norm(wanted), atol=1e-6)
    assert not loaded.describe_place(clouds[0][:0]).any()
    with pytest.raises(HetprError, match=r"lacks whitening\.centre"):
        load_network(data.replace(b"whitening.centre", b"whitening.center"), "weights")


def test_weights_keep_their_input_settings_and_damage_is_refused(network, clouds, tmp_path):
    network.save(tmp_path / "weights")
    data = (tmp_path / "weights").read_bytes()
    loaded = load_network(data, "weights")
    assert loaded.inputs == network.inputs
    np.testing.assert_array_equal(loaded.describe(clouds[0]), network.describe(clouds[0]))
    renamed, nan = data.replace(b"head.bias", b"head.bios"), data[:-400] + b"\xff" * 400
    for damaged in (b"", data[:-1], data.replace(b"weights 1", b"weights 2"), renamed, nan):
        with pytest.raises(HetprError, match="hetpr train"):
            load_network(damaged, "weights")


def test_preparing_drops_the_ground_and_not_a_larger_wall():
    rng = np.random.default_rng(4)
    ground, wall = rng.uniform(-20, 20, (1000, 4)), rng.uniform(1, 20, (3000, 4))
    ground[:, 2], wall[:, 0], wall[:, 3] = 0.05 * ground[:, 0] - 2, 7, 1500
    points = np.vstack([ground, wall]).astype(np.float32)
    np.testing.assert_array_equal(prepare(points, InputSettings()), points[1000:] / [1, 1, 1, 1500])
    assert 300 < len(prepare(points, InputSettings(points=500))) <= 500
    assert points[-1, 3] == 1500


def test_preparing_follows_a_valley_and_crops_and_stretches():
    points = (
        np.random.default_rng(5).uniform([-30, -30, 0, 0], [30, 30, 0, 0], (20_000, 4)).astype(np.float32)
    )
    points[:, 2] = 0.08 * np.abs(points[:, 0]) - 1.73
    points[:100, 2] += 3
    near = points[:100][np.hypot(*points[:100, :2].T) < 20]
    settings = InputSettings(reach=20, clearance=0.4, stretch=4)
    np.testing.assert_array_equal(prepare(points, settings), near * [1, 1, 4, 1])
    assert not len(prepare(points[:0], settings))


def released_checkpoint():
    """Return tensors with the names and shapes that the authors' checkpoints are documented to have."""
    tensors = {"sop.fc1.weight": torch.zeros(3, 3)}

    def layer(convolution, norm, *shape):
        if convolution:
            tensors[f"spvcnn.{convolution}.kernel"] = torch.randn(shape) / np.prod(shape[:-1]) ** 0.5
        for name in ("weight", "bias", "running_mean", "running_var"):
            tensors[f"spvcnn.{norm}.{name}"] = torch.rand(shape[-1]) + 0.5 * (
                name in ("weight", "running_var")
            )
        tensors[f"spvcnn.{norm}.num_batches_tracked"] = torch.tensor(7)

    def linear(name, a, b):
        tensors[f"spvcnn.{name}.weight"], tensors[f"spvcnn.{name}.bias"] = (
            torch.randn(b, a) / 9,
            torch.randn(b),
        )

    def residual(name, a, b):
        layer(f"{name}.net.0", f"{name}.net.1", 27, a, b)
        layer(f"{name}.net.3", f"{name}.net.4", 27, b, b)
        if a != b:
            layer(f"{name}.downsample.0", f"{name}.downsample.1", a, b)

    layer("stem.0", "stem.1", 27, 4, 20)
    layer("stem.3", "stem.4", 27, 20, 20)
    for n, (a, b) in enumerate([(20, 20), (20, 40), (40, 81), (81, 163)], 1):
        layer(f"stage{n}.0.net.0", f"stage{n}.0.net.1", 8, a, a)
        residual(f"stage{n}.1", a, b)
        residual(f"stage{n}.2", b, b)
    for n, (a, joined, b) in enumerate([(163, 244, 163), (163, 121, 81), (81, 81, 61), (61, 81, 61)], 1):
        layer(f"up{n}.0.net.0", f"up{n}.0.net.1", 8, a, b)
        residual(f"up{n}.1.0", joined, b)
        residual(f"up{n}.1.1", b, b)
    for n, (a, b) in enumerate([(20, 163), (163, 81), (81, 61)]):
        linear(f"point_transforms.{n}.0", a, b)
        layer(None, f"point_transforms.{n}.1", b)
    linear("classifier.0", 61, 16)
    return tensors


def documented_forward(tensors, batch):
    """Run the backbone as it is documented, straight from a checkpoint's tensors."""
    own = {name.removeprefix("spvcnn."): tensor for name, tensor in tensors.items()}

    def norm(x, name):
        return functional.batch_norm(
            x, *(own[f"{name}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        )

    def unit(x, name, at, pairs):
        return norm(convolve(x, own[f"{name}.{at}.kernel"], pairs), f"{name}.{at + 1}")

    def residual(x, name, grid):
        y = unit(unit(x, f"{name}.net", 0, grid.around).relu(), f"{name}.net", 3, grid.around)
        if x.shape != y.shape:
            x = norm(x @ own[f"{name}.downsample.0.kernel"], f"{name}.downsample.1")
        return (x + y).relu()

    def linear(x, name):
        return functional.linear(x, own[f"{name}.weight"], own[f"{name}.bias"])

    def branch(x, n):
        return norm(linear(x, f"point_transforms.{n}.0"), f"point_transforms.{n}.1").relu()

    def up(x, n):
        grid = levels[4 - n]
        x = torch.cat([unit(x, f"up{n}.0.net", 0, grid.up).relu(), encoded[4 - n]], 1)
        return residual(residual(x, f"up{n}.1.0", grid), f"up{n}.1.1", grid)

    levels, coarse, middle = [batch.grid], Bridge(batch, 4, CPU), Bridge(batch, 2, CPU)
    x = unit(torch.tensor(batch.points), "stem", 0, batch.grid.around).relu()
    encoded = [unit(x, "stem", 3, batch.grid.around).relu()]
    for n in range(1, 5):
        x = unit(encoded[-1], f"stage{n}.0.net", 0, levels[-1].down).relu()
        levels.append(levels[-1].coarser)
        encoded.append(residual(residual(x, f"stage{n}.1", levels[-1]), f"stage{n}.2", levels[-1]))
    z1 = coarse.to_points(encoded[4]) + branch(encoded[0], 0)
    z2 = middle.to_points(up(up(coarse.to_voxels(z1), 1), 2)) + branch(z1, 1)
    return linear(up(up(middle.to_voxels(z2), 3), 4) + branch(z2, 2), "classifier.0")


def test_a_released_checkpoint_is_imported_and_computes_as_documented(hetpr, clouds, tmp_path):
    torch.manual_seed(1)
    tensors, batch = released_checkpoint(), Batch(clouds, 0.1)
    extras = {"epoch": 3, "loss": torch.tensor(0.5), "optimizer_state_dict": {"state": {}}}
    torch.save({"model_state_dict": tensors, **extras}, tmp_path / "released.pth")
    hetpr("import-weights", tmp_path / "released.pth", "-o", tmp_path / "weights")
    with torch.no_grad():
        ours = load_network((tmp_path / "weights").read_bytes(), "weights")(batch)[1]
    torch.testing.assert_close(ours, documented_forward(tensors, batch), rtol=1e-3, atol=1e-3)


class Marker:
    """Leaves a folder behind if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return type(self.path).mkdir, (self.path,)


def test_the_importer_loads_nothing_but_the_right_tensors(tmp_path):
    from hetpr_ros.methods.logg3d.network.importer import import_checkpoint

    name, file = "spvcnn.up2.1.0.net.3.kernel", tmp_path / "released.pth"
    contents = {
        "only tensors": {"model_state_dict": Marker(tmp_path / "ran")},
        "no model_state_dict": [1, 2],
        name: {"model_state_dict": released_checkpoint() | {name: torch.zeros(27, 81, 80)}},
    }
    for message, content in contents.items():
        torch.save(content, file)
        with pytest.raises(HetprError, match=re.escape(message)):
            import_checkpoint(file)
    assert not (tmp_path / "ran").exists()
    for junk in (b"", b"<html>", file.read_bytes()[:5000]):
        file.write_bytes(junk)
        with pytest.raises(HetprError, match="download it again"):
            import_checkpoint(file)
