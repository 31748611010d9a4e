"""The models that `catalog` describes, then those for what only Django has."""

from django.contrib.contenttypes.fields import GenericForeignKey, GenericRelation
from django.contrib.contenttypes.models import ContentType
from django.db import models
from django.db.models import CASCADE, F


class Artist(models.Model):
    name = models.TextField()
    mentor = models.ForeignKey("self", CASCADE, null=True, related_name="pupils")
    friends = models.ManyToManyField("self")
    notes = GenericRelation("Note")


class Album(models.Model):
    artist = models.ForeignKey(Artist, CASCADE, null=True, related_name="albums")
    title = models.TextField()
    year = models.IntegerField(null=True)
    price = models.DecimalField(max_digits=6, decimal_places=2)
    released = models.DateTimeField(null=True)
    tags = models.ManyToManyField("Tag", related_name="albums")

    class Meta:
        ordering = ("-title",)


class Tag(models.Model):
    name = models.TextField()


class Sleeve(models.Model):
    album = models.OneToOneField(Album, CASCADE)
    colour = models.TextField()


class Edition(models.Model):
    pk = models.CompositePrimaryKey("album_id", "number")
    album = models.ForeignKey(Album, CASCADE, related_name="editions")
    number = models.IntegerField()
    name = models.TextField()


class Band(Artist):
    pass


class Note(models.Model):
    content_type = models.ForeignKey(ContentType, CASCADE)
    object_id = models.TextField()
    about = GenericForeignKey()
    author = models.ForeignKey(Artist, CASCADE, null=True, related_name="+")
    editor = models.ForeignKey(Artist, CASCADE, null=True, related_name="+")


class Label(models.Model):
    code = models.CharField(primary_key=True, max_length=9, db_collation="nocase")
    number = models.IntegerField(unique=True)

    class Meta:
        ordering = (F("number").desc(),)


class Contract(models.Model):
    label = models.ForeignKey(Label, CASCADE)
    payer = models.ForeignKey(Label, CASCADE, to_field="number", related_name="paid", null=True)
    artist = models.ForeignKey(Artist, CASCADE, null=True)


class Padded(models.CharField):
    def db_type(self, connection):
        return "char(5)"


class Hexadecimal(models.IntegerField):
    def get_prep_value(self, value):
        return None if value is None else int(value, 16)

    def from_db_value(self, value, *arguments):
        return None if value is None else f"{value:x}"


class Single(models.FloatField):
    def db_type(self, connection):
        return "real"


class Sample(models.Model):
    blind = models.CharField(max_length=9, db_collation="nocase", null=True)
    padded = Padded(max_length=5, null=True)
    hexadecimal = Hexadecimal(null=True)
    single = Single(null=True)
    small = models.SmallIntegerField(null=True)
    decimal = models.DecimalField(max_digits=4, decimal_places=2, null=True)
    real = models.FloatField(null=True)
    moment = models.DateTimeField(null=True)
    day = models.DateField(null=True)
    time = models.TimeField(null=True)
    duration = models.DurationField(null=True)
    token = models.UUIDField(null=True)
    address = models.GenericIPAddressField(null=True)
    flag = models.BooleanField(null=True)
    data = models.BinaryField(null=True)
    artist = models.ForeignKey(Artist, CASCADE, default=1, related_name="samples")
