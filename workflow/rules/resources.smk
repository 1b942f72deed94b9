# What each job asks of a cluster. Memory and time follow the input's size, and double on a retry.

# Python with torch and scanpy loaded, and the bounded sample that a fit works on.
BASE_MB = 3000
BASE_MINUTES = 15
MINUTES_PER_GB = 10
# Memory for each byte of input. An .h5ad is streamed; other formats are unpacked whole.
STREAMED, UNPACKED = 1, 10
MAX_THREADS = 8


def size_mb(w):
    datasets = TRANSFERS[w.group] if "group" in w.keys() else [w.dataset]
    return max(sum(s.st_size for source in sources(d) for s in stats(source)) for d in datasets) / 1e6


def streamed(w):
    return "dataset" in w.keys() and sources(w.dataset)[0].suffix == ".h5ad"


def threads_for(w):
    """One more thread for each 100 MB. Small inputs finish sooner side by side."""
    return min(1 + int(size_mb(w) / 100), MAX_THREADS)


def request(reads_input=False, trains=False):
    cluster = config["cluster"]
    on_gpu = trains and config["device"] != "cpu"

    def mem_mb(w, attempt):
        factor = UNPACKED if reads_input and not streamed(w) else STREAMED
        return int(BASE_MB + factor * size_mb(w)) * 2 ** (attempt - 1)

    def runtime(w, attempt):
        return int(BASE_MINUTES + MINUTES_PER_GB * size_mb(w) / 1000) * 2 ** (attempt - 1)

    resources = {
        "mem_mb": mem_mb,
        "runtime": runtime,
        "slurm_account": cluster.get("account"),
        "slurm_partition": (on_gpu and cluster.get("gpu_partition")) or cluster.get("partition"),
        # A resource, not a parameter, so that moving between machines reruns nothing.
        "device": config["device"] if trains else None,
    }
    if on_gpu:
        resources |= {"gres": "gpu:1"} if cluster.get("gpu_request") == "gres" else {"gpu": 1}
    return {name: value for name, value in resources.items() if value}
