"""Notes the kernels that are launched. One that is loaded may never be."""

from cuhash._ops import _group, _join, _unique
from cuhash._ops.cache import _add
from cuhash._ops.partition import _steps
from cuhash._ops.table import _index
from cuhash._runtime._cpu import _CpuKernel
from cuhash._runtime._cuda_kernel import CudaKernel


def note_launches(patch):
    """Returns a list that gets each launch's kernel name and shared memory. `patch` is setattr."""
    noted, on_the_gpu, on_the_cpu = [], CudaKernel.launch, _CpuKernel.launch_each

    def launch(kernel, *arguments):
        noted.append((kernel.name, kernel.shared_bytes))
        return on_the_gpu(kernel, *arguments)

    def launch_each(kernel, stream, blocks, launches):
        noted.extend([(kernel.name, kernel.shared_bytes)] * len(launches))
        on_the_cpu(kernel, stream, blocks, launches)

    patch(CudaKernel, "launch", launch)
    patch(_CpuKernel, "launch_each", launch_each)
    return noted


def forget_plans():
    plans = (_unique.plan, _unique._plan_choice, _group.plan, _join.plan_isin, _index.plan)
    for plan in (*plans, _steps.plan, _add.plan):
        plan.cache_clear()
