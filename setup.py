from glob import glob
from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

HERE = Path(__file__).resolve().parent  # `colcon build --symlink-install` runs this file through a link
MANIFEST = ElementTree.parse(HERE / "package.xml")
REQUIREMENTS = (HERE / "requirements.txt").read_text().splitlines()

setup(
    name="hetpr_ros",
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    license=MANIFEST.findtext("license"),
    packages=find_packages(include=["hetpr_ros*"]),
    package_data={"hetpr_ros": ["py.typed"]},
    python_requires=">=3.10",
    install_requires=[line for line in REQUIREMENTS if not line.startswith("#")],
    extras_require={
        "dask": ["distributed>=2024.1"],
        "torch": ["torch>=2.13.0", "safetensors>=0.8.0", "small-gicp>=1.0.1"],
        "view": ["viser>=1.1.1"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/hetpr_ros"]),
        ("share/hetpr_ros", ["package.xml"]),
        ("share/hetpr_ros/launch", glob("launch/*.launch.py")),
        ("share/hetpr_ros/config", glob("config/*")),
        # pip and colcon put console scripts in bin/; `ros2 run` and launch_ros look here.
        ("lib/hetpr_ros", ["scripts/hetpr", "scripts/recognizer"]),
    ],
    entry_points={"console_scripts": ["hetpr = hetpr_ros.cli:main"]},
    zip_safe=False,
)
