"""The experiment format, as the build describes it in schema.pb."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory, wrappers_pb2
from google.protobuf.descriptor import Descriptor, FieldDescriptor, FileDescriptor

_Path = tuple[int, ...]


def _parts(scope: str, path: _Path, messages: Sequence[Any]) -> Iterator[tuple[_Path, str, Any]]:
    """The messages and their fields, each with the path by which protoc files its comment, and its full name."""
    kinds = descriptor_pb2.DescriptorProto
    for number, message in enumerate(messages):
        name, own = f"{scope}.{message.name}", (*path, number)
        yield own, name, message
        for index, field in enumerate(message.field):
            yield (*own, kinds.FIELD_FIELD_NUMBER, index), f"{name}.{field.name}", field
        yield from _parts(name, (*own, kinds.NESTED_TYPE_FIELD_NUMBER), message.nested_type)


def _load() -> tuple[dict[str, FileDescriptor], dict[str, str], set[str]]:
    files, comments, lists = {}, {}, set()
    libraries = {module.DESCRIPTOR.name for module in (any_pb2, descriptor_pb2, wrappers_pb2)}
    for file in descriptor_pb2.FileDescriptorSet.FromString(Path(__file__).with_name("schema.pb").read_bytes()).file:
        if file.name in libraries:
            continue
        texts = {tuple(at.path): at.leading_comments for at in file.source_code_info.location if at.leading_comments}
        for path, name, part in _parts(file.package, (file.MESSAGE_TYPE_FIELD_NUMBER,), file.message_type):
            comments[name] = " ".join(texts.get(path, "").split())
            if isinstance(part, descriptor_pb2.FieldDescriptorProto) and part.label == part.LABEL_REPEATED:
                lists.add(name)
        file.ClearField("source_code_info")
        file.ClearField("extension")  # Another package may use their numbers.
        # In the default pool, which is where text_format looks up the content of an Any.
        files[Path(file.name).stem] = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    return files, comments, lists


FILES, COMMENTS, _LISTS = _load()


def is_repeated(field: FieldDescriptor) -> bool:
    """The descriptor itself tells this in one way up to protobuf 6, and in another since."""
    return field.full_name in _LISTS


def descriptor(name: str) -> Descriptor:
    found: Descriptor = descriptor_pool.Default().FindMessageTypeByName(f"lbann_data.{name}")
    return found


def message_class(name: str) -> Any:
    return message_factory.GetMessageClass(descriptor(name))


def unwrapped(field: FieldDescriptor) -> FieldDescriptor:
    """The value inside a wrapper such as BoolValue; any other field itself."""
    inner = field.message_type
    return inner.fields[0] if inner and inner.file.name == wrappers_pb2.DESCRIPTOR.name else field
