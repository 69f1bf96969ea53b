import io
import re

from setuptools import find_packages, setup

FOR_ENV = ["py-rattler>=0.30,<0.31", "PyYAML", "packaging>=22"]


def read(path):
    with io.open(path, encoding="utf-8") as file:
        return file.read()


setup(
    name="gpuguard",
    version=re.search(r"__version__ = [\"'](.+)[\"']", read("gpuguard/__init__.py")).group(1),
    description="Your Theano program runs on the GPU, or you get one message that says why not.",
    long_description=read("README.rst"),
    long_description_content_type="text/x-rst",
    license="BSD-3-Clause",
    packages=find_packages(include=["gpuguard", "gpuguard.*"]),
    package_data={
        "gpuguard": ["py.typed", "compat/c/*", "cli/site/sitecustomize.py", "cli/env/*.pth", "../gpuguard-run.pth"],
        "gpuguard.speed.scans": ["c/*"],
    },
    py_modules=["pytest_gpuguard"],
    python_requires=">=3.6",
    install_requires=[
        "nvidia-ml-py",
        'pyelftools; python_version >= "3"',
        'pyelftools<0.30; python_version < "3"',
        'typing; python_version < "3"',
    ]
    # From Python 3.12 on Theano cannot be installed, so an environment is the only way to run it.
    + [name + '; python_version >= "3.12"' for name in FOR_ENV],
    extras_require={
        "theano": ["Theano==1.0.5", "Lasagne==0.1", "numpy<2", "scipy<1.14", "setuptools<82"],
        "env": [name + '; python_version >= "3.10"' for name in FOR_ENV],
        "pictures": ["graphviz"],
        "test": ["pytest", "pytest-xdist", "hypothesis", "graphviz"],
    },
    entry_points={
        "console_scripts": ["gpuguard = gpuguard.cli:main"],
        "pytest11": ["pytest_gpuguard = pytest_gpuguard"],
    },
    classifiers=[
        "Environment :: GPU :: NVIDIA CUDA",
        "Framework :: Pytest",
        "Operating System :: POSIX :: Linux",
        "Programming Language :: Python :: 3",
        "Topic :: Scientific/Engineering :: Artificial Intelligence",
    ],
)
