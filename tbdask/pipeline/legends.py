"""The lesion volume's values, with the reports' names and colours, in the formats that viewers load."""

from tbdask.report.names import STYLES, Style

_STYLES = sorted(STYLES.values())  # by value


def itk_snap_labels() -> str:
    """A line holds the value, red, green, blue, opacity, whether it shows in slices and in 3D, and the name."""
    lines = (f'{style.tissue:d} {_rgb(style)} 1 1 1 "{style.name}"\n' for style in _STYLES)
    return '# ITK-SnAP Label Description File\n0 0 0 0 0 0 0 "Clear Label"\n' + "".join(lines)


def slicer_colours() -> str:
    """A line holds the value, the name without spaces, red, green, blue and opacity."""
    lines = (f"{style.tissue:d} {style.name.replace(' ', '_')} {_rgb(style)} 255\n" for style in _STYLES)
    return f"# Color table file\n# {len(_STYLES) + 1} values\n0 Background 0 0 0 0\n" + "".join(lines)


def _rgb(style: Style) -> str:
    return " ".join(map(str, bytes.fromhex(style.colour.removeprefix("#"))))


LEGENDS = {"lesions-itksnap.label": itk_snap_labels, "lesions-slicer.ctbl": slicer_colours}
